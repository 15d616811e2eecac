from types import SimpleNamespace

from evtrack.session import live_delays
from evtrack.session.live_delays import RecentDelays


def test_many_quick_rows_of_the_past_do_not_hide_a_few_slow_ones(monkeypatch):
    host, delays = SimpleNamespace(now_s=0, monotonic=lambda: host.now_s), RecentDelays()
    monkeypatch.setattr(live_delays, "time", host)
    for _ in range(400):
        delays.add(3000)
    for host.now_s in (1, 2, 3):
        delays.add(900_000)
    assert list(delays) == [900_000] * 3 and delays
    host.now_s = 6
    assert not delays
