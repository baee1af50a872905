"""The options that choose an evaluation protocol."""

from typing import Annotated

import typer

_PANEL = "Splitting and scoring"

Fold = Annotated[int | None, typer.Option(help="The fold to validate on, 0 to 4. Default: 0.", rich_help_panel=_PANEL)]
AllStudents = Annotated[bool, typer.Option("--all-students", help="For deployment: no test.", rich_help_panel=_PANEL)]
TestAfter = Annotated[
    str | None, typer.Option(metavar="DATE", help="Test on later answers, not other students.", rich_help_panel=_PANEL)
]
CrossValidate = Annotated[
    int | None, typer.Option(metavar="N", help="N folds: one tests, and the next validates.", rich_help_panel=_PANEL)
]
StableSplit = Annotated[
    bool, typer.Option("--stable-split", help="Place each student by their id alone.", rich_help_panel=_PANEL)
]
TestLast = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Test on each student's last answers.", rich_help_panel=_PANEL)
]
Observed = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", help="See each student's first answers, and predict the rest.", rich_help_panel=_PANEL
    ),
]
Accumulative = Annotated[
    bool,
    typer.Option("--accumulative", help="With --observed, build on the model's own calls.", rich_help_panel=_PANEL),
]
