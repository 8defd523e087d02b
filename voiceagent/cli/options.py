"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ProfileName = Annotated[str, typer.Option("--profile", metavar="NAME|FILE", help="A shipped profile or a TOML file.")]
ProfileUnlessAgent = Annotated[
    str | None, typer.Option("--profile", metavar="NAME|FILE", help="A shipped profile or a TOML file.")
]
Target = Annotated[str | None, typer.Argument(metavar="[MODULE:AGENT]", help="An Agent of yours; or FILE.py:AGENT.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Change one setting; may be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="One JSON object on stdout; all else on stderr.")]
Recordings = Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Recordings, or folders of them.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on; 0 is any free one.")]
Host = Annotated[str, typer.Option(help="Any address but loopback needs VOICEAGENT_TOKEN.")]
