"""One function for each command. Each takes a case, and returns a result that displays itself."""

from idlegap.api.audit import AuditResult, audit
from idlegap.api.cases import case_from, load_case
from idlegap.api.compare import ComparisonResult, compare
from idlegap.api.diagnose import DiagnosisResult, diagnose, log_records
from idlegap.api.experiments import drill, lab, probe, proof
from idlegap.api.raw import index_documents, query, snapshot, snapshot_changes
from idlegap.api.review import ReviewResult, WatermarkResult, review, watermark
from idlegap.api.weekly import WeekResult, weekly
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError

__all__ = [
    "AuditResult",
    "Case",
    "ComparisonResult",
    "DiagnosisResult",
    "IdlegapError",
    "ReviewResult",
    "WatermarkResult",
    "WeekResult",
    "audit",
    "case_from",
    "compare",
    "diagnose",
    "drill",
    "index_documents",
    "lab",
    "load_case",
    "log_records",
    "probe",
    "proof",
    "query",
    "review",
    "snapshot",
    "snapshot_changes",
    "watermark",
    "weekly",
]
