"""The tables of the command line, apart from the training step."""

from . import data, inference, metrics, runs
from .harness import Table

TABLES: dict[str, Table] = {
    "runs": runs.table,
    "encode": inference.encode,
    "diagnose": inference.diagnose,
    "report": inference.report,
    "metrics": metrics.factors,
    "fid": metrics.fid,
    "data": data.table,
}
