"""Behavioural checks for the `heldout` task."""

from datetime import timedelta

import pytest
from icalendar import Component, Event


def parse(name, *lines):
    """Parse a component that holds these lines."""
    return Component.from_ical("\r\n".join([f"BEGIN:{name}", *lines, f"END:{name}", ""]))


def test_bug_1():
    assert b":20260301T000000/20260303T000000" in parse("VFREEBUSY", "FREEBUSY:20260301/20260303").to_ical()
    assert b":20260301T000000/P2D" in parse("VEVENT", "RDATE;VALUE=PERIOD:20260301/P2D").to_ical()
    event = parse("VEVENT", "RDATE;VALUE=PERIOD;TZID=Asia/Tokyo:20260301/20260302")
    [(start, end)] = event.rdates
    assert (start.isoformat(), end.isoformat()) == ("2026-03-01T00:00:00+09:00", "2026-03-02T00:00:00+09:00")


@pytest.mark.filterwarnings("ignore")
def test_bug_2():
    def offset(tzid):
        return parse("VEVENT", f"DTSTART;TZID={tzid}:20260701T120000").start.utcoffset()

    assert offset("/example.org/2026_1/Europe/Berlin") == timedelta(hours=2)
    assert offset("/vendor.example/America/Argentina/Cordoba") == timedelta(hours=-3)
    assert offset("/example.org/Nowhere/Special") is None


def test_bug_3():
    event = parse("VEVENT", "URL;X-LABEL=home:https://example.com/", "ATTACH;FMTTYPE=text/html:https://example.com/a")
    restored = Component.from_jcal(event.to_jcal())
    assert restored["URL"].params["X-LABEL"] == "home"
    assert restored["ATTACH"].params["FMTTYPE"] == "text/html"
    assert b"X-LABEL=home" in restored.to_ical()


def test_bug_4():
    for name in ("URL", "ATTENDEE", "ORGANIZER"):
        Event().add(name, "mailto:a@example.com")
        for line_break in ("\r", "\n"):
            with pytest.raises(ValueError):  # noqa: PT011 (any wording will do)
                Event().add(name, f"mailto:a@example.com{line_break}more")
