import pytest
import trio

from clawtrio.runtime.turn.shared_timer import SharedTimer


async def test_each_callback_comes_once_on_time_unless_withdrawn(autojump_clock):
    later, called = SharedTimer(1), {}

    def noting(name):
        return lambda: called.setdefault(name, []).append(trio.current_time())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(later.run)
        later.add(withdrawn := noting("withdrawn"))
        await trio.sleep(0.25)
        later.add(noting("second"))
        later.withdraw(withdrawn)
        await trio.sleep(5)
        later.add(noting("after a rest"))
        await trio.sleep(5)
        nursery.cancel_scope.cancel()
    assert called == {"second": [pytest.approx(1.25)], "after a rest": [pytest.approx(6.25)]}
