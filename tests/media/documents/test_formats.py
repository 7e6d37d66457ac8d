"""What survives of each format, and which files are refused."""

import csv
import io
import quopri
import random
import re
import zipfile
from decimal import Decimal

import pytest

from clawtrio.errors import UserError
from clawtrio.media.child.documents.number_formats import shown
from clawtrio.media.document_calls import Position
from tests.media.documents.kit import SAMPLES, changed, excerpt, lines_of, pdf_of

SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize("name", ["budget.xlsx", "budget.xls", "budget.ods"])
def test_a_workbook_keeps_its_dates_numbers_and_merges(name):
    text = excerpt(SAMPLES / name).text
    for row in (
        "Household 2026 | (merged ←) | (merged ←)",
        "german date | 2026-03-04",
        f"time | {'7:45' if name.endswith('ods') else '07:45'}",
        "moment | 2026-03-04 18:30",
        "duration | 26:15",
        "percent | 7.5%",
        "dollars | -$12.50",
        "postcode | 01067",
        "id | 123456789012345",
        "text id | 00491701234567890123",
        "third | 0.3",
        "sum | 2469.00",
        "yes | TRUE",
        "error | #DIV/0!",
        "gap |  | a\\|b<br>c",
        " | (merged ↑) | second",
    ):
        assert f"\n| {row} |\n" in text
    assert "234.50 €" in text and "Bring the form" in text
    second = excerpt(SAMPLES / name, start=Position(2))
    assert second.text.startswith("## Sheet 2: Rota\n|  | Day | Who |")
    assert second.summary.startswith("spreadsheet")
    assert ", 3 sheets (1 Budget, 2 Rota, 3 Old (hidden))" in second.summary


def test_a_workbook_may_count_from_1904_or_lack_its_results(tmp_path):
    changes = {
        "xl/workbook.xml": lambda xml: xml.replace(b"<workbookPr ", b'<workbookPr date1904="1" '),
        SHEET: lambda xml: xml.replace(b"<v>2469</v>", b""),
    }
    lines = lines_of(changed("budget.xlsx", tmp_path / "a", changes))
    assert {"| date | 2030-03-05 |", "| sum | =B9*2 (not calculated) |"} <= set(lines)


def test_a_number_that_reads_two_ways_is_given_its_value(tmp_path):
    changes = {"content.xml": lambda xml: xml.replace("1,234.50 €".encode(), "1.235 €".encode())}
    assert "| money | 1.235 € (=1234.5) |" in lines_of(changed("budget.ods", tmp_path / "a", changes))


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (-1234.567, '_-* #,##0.00\\ "€"_-;[Red]\\(#,##0.00\\)', "-1234.57 €"),
        (5, "[$CHF-807]\\ #,##0.00", "CHF 5.00"),
        (5550100, "000\\-0000", "555-0100"),
        (0.5, "#.##", "0.5"),
        (0, "#,###", "0"),
        (12, '0 "days"', "12 days"),
        (1.5, 'General" kg"', "1.5 kg"),
        (1234567, "#,##0,", "1234567"),
        (1234567, "0.00E+00", "1234567"),
        (0.25, "# ?/?", "0.25"),
        (46085, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2026-03-04"),
        (46085.75, "yyyy-mm-dd", "2026-03-04"),
        (0.75, "h:mm AM/PM", "18:00"),
        (-1.5, "[h]:mm", "-36:00"),
        (83.45 / 86400, "mm:ss.00", "00:01:23.45"),
        (59.996 / 86400, "[m]:ss.00", "00:01"),
        (-5, '0.00 "Cr";(0.00) "Dr"', "-5.00 Dr"),
        (1e300, "yyyy", "1E+300"),
    ],
)
def test_a_number_is_shown_by_its_format(value, code, expected):
    assert shown(value, code) == expected


def test_no_format_fails_or_changes_an_amount():
    chance = random.Random(1)
    for _ in range(2000):
        cents = chance.randint(-(10**11), 10**11) // 10 ** chance.randint(0, 10)
        code = chance.choice(["#,##0.00", "0.00;(0.00)", "General", "", "000000.00#", "@"])
        assert Decimal(shown(cents / 100, code)) * 100 == cents, code
        odd = "".join(chance.choices('0#?.,%"\\[]$_*;ymdhsE+/ ', k=chance.randint(0, 9)))
        assert re.search(r"\d", shown(cents / 100, odd)), odd


@pytest.mark.parametrize("name", ["letter.docx", "letter.odt", "letter.doc"])
def test_a_letter_keeps_its_lists_table_margins_and_comment(name):
    text = excerpt(SAMPLES / name).text
    assert text.startswith("Header: School office\n### Class trip\n")
    assert text.endswith("Footer: Phone 030 0123") and "Date confirmed" in text
    assert "4 March 2026 at 07:45. It costs 12,50 € *each*, see a_b." in text
    assert (
        "| Monday |  | Games |\n| Tuesday | Hike all day | (merged ←) |\n| (merged ↑) | Swim | Fire |" in text
    )
    assert name.endswith(".doc") or "\n- Boots\n- Lunch\n1. Sign\n2. Pay\n" in text


@pytest.mark.parametrize("name", ["evening.pptx", "evening.odp"])
def test_slides_keep_their_numbers_notes_and_tables(name):
    assert excerpt(SAMPLES / name).text.replace("### ", "") == (
        "## Slide 1\nParents' evening\n- Dates\n- Costs\nNotes: Mention the bus\n\n## Slide 2\n(no text)\n\n"
        "## Slide 3\nCosts\n| Item | Autumn | Spring |\n| Bus |  | 12.50 |"
    )


def test_a_pdf_keeps_its_columns_and_its_form():
    lines = lines_of(SAMPLES / "letter.pdf")
    head, monday, _, last = lines[(at := lines.index("2. Pay") + 1) : at + 4]
    assert head.index("Evening") == monday.index("Games") == last.index("Fire")
    assert head.index("Morning") == last.index("Swim")
    assert lines_of(SAMPLES / "form.pdf")[1:11] == [
        "Consent form, Größe 140",
        "Note: Due on Friday",
        "Field Child's class: 4b",
        "Field allergies: (empty)",
        "Field may swim: ticked (Yes)",
        "Field vegetarian: not ticked",
        "Field transport: bus",
        "Field size: M",
        "",
        "## Page 2, scanned",
    ]


def test_the_content_decides_what_a_file_is(tmp_path):
    for sample in SAMPLES.glob("[bef]*"):
        (copy := tmp_path / "photo.csv").write_bytes(sample.read_bytes())
        assert excerpt(copy) == excerpt(sample)
    (note := tmp_path / "note").write_text("A PDF begins with %PDF-1.4")
    assert excerpt(note).text == note.read_text()


def test_a_table_reads_the_same_however_it_was_saved(tmp_path):
    chance, path = random.Random(2), tmp_path / "a.csv"
    cells = ["0049", "12,50", "Größe", "", "a; b", 'the "big" one', "two\nlines", "2026-03-04", "1.5"]
    for _ in range(200):
        rows = [["What", "Cost", "Note"]] + [["x", *chance.choices(cells, k=2)] for _ in range(3)]
        expected = [re.sub(r"( \| )+$", "", " | ".join(row)).replace("\n", "<br>") for row in rows]
        delimiter, title = chance.choice(",;\t"), chance.choice([[], [["Costs, all of 2026"], []]])
        text = io.StringIO()
        text.write(chance.choice(["", f"sep={delimiter}\r\n"]))
        csv.writer(text, delimiter=delimiter).writerows([*title, *rows[:2], ["", "", ""], *rows[2:], []])
        path.write_bytes(text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
        expected = [row[0] for row in title[:1]] + expected
        assert lines_of(path) == [f"| {row} |" for row in expected]


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("cp1252", "What;Cost\r\nGröße;12,50"),
        ("cp1252", "Date;Libellé\r\n01/02;Crèche\r\n02/02;Boulangerie à côté 3,20 €"),
        ("cp1252", "Item;Cost\r\n" + "Bread;0.95\r\n" * 20_000 + "Müller;£1.20"),
        ("cp1252", "Date,Paid\r\n" + "01/02/2026,SHOP,£1.20\r\n" * 50),
        ("cp1250", "Imię;Kwota\r\nŁukasz;12\r\nŻółć;3"),
        ("cp1251", "Наименование;Цена\n" * 9 + "12\0;3"),
        ("cp932", "名前,金額\r\n牛乳,120\r\nパン,300"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_a_table_in_an_old_encoding_reads_like_a_clean_one(tmp_path, encoding, rows):
    (path := tmp_path / "a.csv").write_text(rows)
    clean = lines_of(path)
    path.write_bytes(rows.encode(encoding))
    note, *read = lines_of(path)
    assert read == clean and "was read as" in note


def test_a_stray_byte_spoils_no_other_letter(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("Größe, Müller, Bäcker ".encode() + b"\xff")
    assert lines_of(path) == ["Größe, Müller, Bäcker \ufffd"]


@pytest.mark.parametrize(
    ("sample", "member", "old", "new"),
    [
        (
            "letter.docx",
            "word/document.xml",
            rb"(?=</w:p>)",
            b'<w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
            b"<w:t>2</w:t></w:r>",
        ),
        (
            "budget.xlsx",
            SHEET,
            rb"(?=</row>)",
            b'<c t="inlineStr"><is><r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr>'
            b"<t>2</t></r></is></c>",
        ),
        (
            "letter.odt",
            "content.xml",
            rb"(?s)(</office:automatic-styles>.*?)(?=</text:p>)",
            rb'<style:style style:name="up"><style:text-properties style:text-position="super 58%"/>'
            rb'</style:style>\g<1>10<text:span text:style-name="up">2</text:span>',
        ),
    ],
    ids=["docx", "xlsx", "odt"],
)
def test_a_raised_digit_does_not_join_its_number(tmp_path, sample, member, old, new):
    path = changed(sample, tmp_path / "a", {member: lambda xml: re.sub(old, new, xml)})
    assert "10^(2)" in excerpt(path).text


def test_a_contact_reads_the_same_folded_or_quoted(tmp_path):
    chance, path = random.Random(3), tmp_path / "contact"
    for _ in range(100):
        name = "".join(chance.choices("Größe=:é ", k=chance.randint(1, 120))).strip() + "x"
        charset = chance.choice(["utf-8", "windows-1252"])
        quoted = quopri.encodestring(name.encode(charset)).decode()
        folded = "\n ".join(re.findall(".{1,20}", f"FN:{name}"))
        line = chance.choice([folded, f"FN;CHARSET={charset};ENCODING=QUOTED-PRINTABLE:{quoted}"])
        card = (
            f"BEGIN:VCARD\n{line}\n"
            f"{chance.choice(['TEL;CELL', 'item1.TEL;type=CELL;type=pref'])}:+15550100001\n"
            "PHOTO;ENCODING=b:AAAA\n AAAA\nADR:;;1\\, High St\\nRear;Town;;01067;\nEND:VCARD\n"
        )
        path.write_bytes(card.replace("\n", "\r\n").encode(chance.choice(["utf-8", "utf-16"])))
        address = "Address: 1, High St / Rear, Town, 01067"
        assert lines_of(path) == [f"Name: {name}", "Phone (cell): +15550100001", address]


def test_reading_on_loses_and_repeats_nothing(tmp_path):
    chance = random.Random(4)
    (long := tmp_path / "long.txt").write_text("\n".join("ab" * chance.randint(1, 3000) for _ in range(9)))
    for path in (long, SAMPLES / "budget.xlsx", SAMPLES / "letter.pdf", SAMPLES / "evening.odp"):
        pieces, start = [], Position()
        while start:
            found = excerpt(path, start=start, max_characters=chance.randint(1, 200))
            pieces, start = [*pieces, *found.text.split("\n")], found.rest
        without_headings = re.compile("(?!## ).").match
        assert list(filter(without_headings, pieces)) == list(filter(without_headings, lines_of(path)))


def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path):
    chance, outcomes = random.Random(5), set()
    for sample in sorted(SAMPLES.glob("[be]*")) + sorted(SAMPLES.glob("letter.*")):
        content = sample.read_bytes()
        for end in (len(content) // 3, len(content)):
            damaged = bytearray(content[:end])
            damaged[chance.randrange(8, end)] ^= 0xFF
            (path := tmp_path / sample.name).write_bytes(damaged)
            try:
                outcomes.add(type(excerpt(path).text))
            except UserError as error:
                outcomes.add(str(error))
    assert outcomes == {str, "it is damaged or incomplete. Download or save it again"}


def _many_rows(xml):
    return xml.replace(b"</sheetData>", b"<row><c><v>1</v></c></row>" * 200_001 + b"</sheetData>")


def _with_entity(xml):
    return xml.replace(b"?>", b'?><!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]>', 1)


@pytest.mark.limit("Documents: Rows of a sheet or table", "Documents: Text in a file, unpacked")
@pytest.mark.parametrize(
    ("sample", "member", "change", "said"),
    [
        ("budget.xlsx", SHEET, _many_rows, "more than 200,000 rows"),
        ("budget.xlsx", SHEET, lambda xml: xml + b" " * 2**26, "limit is 64 MiB"),
        ("letter.docx", "word/document.xml", lambda xml: xml + b" " * 24 * 2**20, "limit is 24 MiB"),
        ("letter.docx", "word/document.xml", _with_entity, "entities"),
        ("letter.docx", "word/document.xml", lambda xml: xml + b"<w:p/>" * 40_000, "40,000 paragraphs"),
        ("letter.odt", "content.xml", _with_entity, "entities"),
        (
            "budget.ods",
            "content.xml",
            lambda xml: xml.replace(
                b"<table:table-row ", b'<table:table-row table:number-rows-repeated="999999" ', 1
            ),
            "more than 200,000 rows",
        ),
        (
            "letter.odt",
            "META-INF/manifest.xml",
            lambda xml: xml.replace(b"</manifest:m", b"<manifest:encryption-data/></manifest:m"),
            "password",
        ),
    ],
)
def test_a_bloated_or_locked_archive_is_refused(tmp_path, sample, member, change, said):
    with pytest.raises(UserError, match=said):
        excerpt(changed(sample, tmp_path / sample, {member: change}))


@pytest.mark.limit("Documents: A PDF", "Documents: Rows of a sheet or table")
@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.pdf", lambda: pdf_of(["a"] * 10_001), "more than 10,000 pages"),
        ("a.pdf", lambda: pdf_of([None], (14_401, 100)), "page 1 is too large"),
        ("a.pdf", (SAMPLES / "locked.pdf").read_bytes, "password"),
        ("a.xlsx", (SAMPLES / "locked.xlsx").read_bytes, "password"),
        ("a.docx", lambda: bytes(100), "damaged"),
        ("a.csv", lambda: b"1,2\n" * 200_001, "more than 200,000 rows"),
        ("a.txt", lambda: b"a" * (16 * 2**20 + 1), "more than 16 MiB"),
    ],
)
def test_other_files_past_a_limit_are_refused(tmp_path, name, content, said):
    (path := tmp_path / name).write_bytes(content())
    with pytest.raises(UserError, match=said):
        excerpt(path, scan_prefix=str(tmp_path / "scan"))


def test_a_raised_number_is_marked_in_a_pdf_and_an_old_workbook(tmp_path):
    small = "{}) Tj /F 7 Tf {} Ts (2) Tj /F 12 Tf 0 Ts (,".format
    (path := tmp_path / "sums.pdf").write_bytes(pdf_of([f"{small(10, 4)} {small('CO', -2)} 102"]))

    assert "".join("".join(lines_of(path)[1:]).split()) == "10^(2),CO2,102"
    assert lines_of(SAMPLES / "raised.xls")[1:] == ["| 10^(2) m | 102 |"]


def test_a_pdf_page_of_text_says_that_it_also_has_a_large_picture(tmp_path):
    def with_picture(side):
        return f"{'word ' * 60}) Tj ET q {side} 0 0 {side} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q BT ("

    (path := tmp_path / "report.pdf").write_bytes(pdf_of([with_picture(50), with_picture(500)]))

    assert ["a large picture" in page for page in excerpt(path).text.split("## Page")[1:]] == [False, True]


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("budget.xlsx", "xl/media/image1.png"),
        ("evening.pptx", "ppt/charts/chart1.xml"),
        ("budget.ods", "Object 1/content.xml"),
    ],
)
def test_a_chart_or_picture_that_leaves_no_mark_is_mentioned(tmp_path, name, member):
    path = changed(name, tmp_path / name, {})
    assert "not shown" not in excerpt(path).summary
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(member, "<chart/>")
    assert "charts that are not shown" in excerpt(path).summary


def test_a_pdf_page_says_that_it_has_a_chart_but_not_that_it_has_a_table(tmp_path):
    drawings = {
        "72 300 40 120 re f 130 300 40 80 re f": True,
        "72 300 m 150 380 l 230 340 l S": True,
        "200 300 m 260 300 260 400 200 400 c f": True,
        "q 50 0 0 50 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q": True,
        # A table's rules, its empty cells, and the shading behind its text.
        "60 690 300 1 re f 60 600 m 360 600 l 60 500 m 60 600 l S 60 650 100 20 re S": False,
        "0.9 g 60 690 300 30 re f": False,
    }
    (path := tmp_path / "report.pdf").write_bytes(pdf_of([f"Sales) Tj ET {each} BT (" for each in drawings]))

    pages = excerpt(path).text.split("## Page")[1:]
    assert ["picture or chart" in page for page in pages] == list(drawings.values())


@pytest.mark.parametrize("name", ["budget.xls", "letter.doc"])
def test_an_old_format_says_that_it_may_have_charts(name):
    assert "without any pictures or charts" in excerpt(SAMPLES / name).summary
