"""`profiles`."""

from typing import Annotated

import typer

from voiceagent.cli.options import AsJson, Assignments
from voiceagent.cli.output import print_json
from voiceagent.profile import KEYS
from voiceagent.profile_files import SHIPPED, as_toml, load_profile, parse_overrides, shipped_names


def profiles(
    name: Annotated[str | None, typer.Argument(metavar="[NAME|FILE]")] = None,
    option: Annotated[str | None, typer.Option("--profile", hidden=True)] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """List the shipped profiles, or print every setting of one as TOML."""
    if not (name or option or assignments):
        about = {
            shipped: (SHIPPED / f"{shipped}.toml").read_text("utf-8").partition("\n")[0].lstrip("# ")
            for shipped in shipped_names()
        }
        if as_json:
            return print_json({"profiles": about})
        return print("\n".join(f"{shipped:<9}{line}" for shipped, line in about.items()))
    profile = load_profile(name or option or "default", parse_overrides(assignments or []))
    if as_json:
        return print_json(profile.model_dump())
    for key, value in profile.model_dump(exclude_none=True, exclude={"name"}).items():
        if key not in KEYS:
            print(f"\n[{key}]")
        for setting, setting_value in [(key, value)] if key in KEYS else value.items():
            print(f"{setting} = {as_toml(setting_value)}")
