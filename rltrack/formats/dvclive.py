"""DVCLive keeps each metric in `plots/metrics/<name>.tsv`, and only the path has the full name."""

from __future__ import annotations

from dataclasses import replace

from rltrack.formats.parsed import Log


def named_by_path(log: Log) -> Log:
    """The log as DVCLive meant it, or unchanged if it is not one of DVCLive's."""
    path = log.files[0]
    folder = next((p for p in path.parents if p.parts[-2:] == ("plots", "metrics")), None)
    if folder is None or path.suffix.lower() != ".tsv" or len(log.curves) != 1:
        return log
    metric = path.relative_to(folder).with_suffix("").as_posix()
    curves = {key._replace(metric=metric): curve for key, curve in log.curves.items()}
    return replace(log, format="dvclive", home=folder.parent.parent, owns_home=True, curves=curves)
