"""Makes docs/images/dashboard.png from the sample household: `python -m tests.gateway.web.screenshot`."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.fakes.model import Call, Reply
from tests.gateway.web.house import FAMILY_GROUP, PHONE, fresh_link, running_chromium, running_house

TARGET = Path(__file__).parents[3] / "docs/images/dashboard.png"
HEIGHT, GAP = 740, 24
ANSWER = """Three dinners are planned:

| Day | Dinner | Time |
|---|---|--:|
| Mon | Lentil soup | 35 min |
| Tue | Risotto | 40 min |
| Wed | Fish tacos | 25 min |

Still **to buy**:
- red lentils
- limes"""


def routing(browser, house):
    page = browser.new_page(viewport={"width": 1100, "height": HEIGHT})
    page.goto(fresh_link(house.gateway))
    page.get_by_role("link", name="Routing").click()
    page.get_by_label("Account").select_option("telegram/default")
    page.get_by_label("Kind of chat").select_option("group")
    page.get_by_label("Sender or chat id").fill(str(FAMILY_GROUP))
    page.get_by_text("Trace it").click()
    page.locator(".node.lit").first.wait_for()
    return page


def chat(browser, house):
    (house.workspace / "meals.md").write_text(ANSWER)
    house.model.script(Reply(calls=[Call("read", {"path": "meals.md"})]), ANSWER)
    page = browser.new_page(**PHONE, color_scheme="dark")
    page.goto(fresh_link(house.gateway))
    page.get_by_label("Message").fill("What are we cooking this week?")
    page.get_by_label("Send").click()
    page.locator(".reply").get_by_text("limes").wait_for()
    page.get_by_label("Stop").wait_for(state="hidden")
    return page


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        running_house(Path(home)) as house,
        running_chromium() as browser,
    ):
        left, right = (Image.open(io.BytesIO(view(browser, house).screenshot())) for view in (routing, chat))
    sheet = Image.new("RGB", (left.width + right.width + 3 * GAP, HEIGHT + 2 * GAP), "#d5dedb")
    sheet.paste(left, (GAP, GAP))
    sheet.paste(right, (left.width + 2 * GAP, GAP))
    sheet.quantize(256, Image.Quantize.MAXCOVERAGE).save(TARGET, optimize=True)


if __name__ == "__main__":
    main()
