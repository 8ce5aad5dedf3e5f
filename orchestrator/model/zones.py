"""Time zones by name, which is how a spec holds them."""

import functools
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from orchestrator.errors import NotFound, UserError

_OFFSET = re.compile(r"(?:UTC)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", re.IGNORECASE)


@functools.cache
def zone(name: str) -> tzinfo:
    """Return the zone for an IANA name in any case, an offset such as `+05:30`, or `system`."""
    name = name.strip()
    if name.lower() == "utc":
        return UTC
    if name.lower() == "system":
        import pendulum

        return zone(pendulum.now().timezone_name or "UTC")
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {key.lower(): key for key in zoneinfo.available_timezones()}
    if name.lower() not in known:
        raise NotFound("time zone", name, known.values())
    return zoneinfo.ZoneInfo(known[name.lower()])


def on_wall_clock(reading: datetime, name: str) -> datetime:
    """Return the moment at which the zone's clocks show this date and time, whatever zone it came with.

    If they show it twice, this is the second time. If they jump over it, it is as much later as they jump.
    """
    tz = zone(name)
    return max(reading.replace(tzinfo=tz, fold=fold).astimezone(UTC) for fold in (0, 1)).astimezone(tz)


def zone_name(tz: tzinfo | str) -> str:
    """Return the name that `zone` takes, for a zone of the standard library, pendulum, pytz or dateutil."""
    if isinstance(tz, str):
        tz = zone(tz)
    if key := getattr(tz, "key", None) or getattr(tz, "zone", None):
        return str(key)
    file = str(getattr(tz, "_filename", ""))
    if type(tz).__name__ == "tzlocal" or file.endswith("/localtime"):
        return zone_name("system")
    if file:
        return zone_name(file.rpartition("zoneinfo/")[2])
    offset = tz.utcoffset(None)
    if offset is None:
        raise UserError(f"The time zone {tz!r} has no name. Use one such as ZoneInfo('Europe/Paris').")
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
