"""What `verify` returns, as text, JSON or a page."""

import html
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from detc.compiler.verification.reporting import wording
from detc.compiler.verification.reporting.gathered import Gathered


class Report(Gathered):
    """True only when verified or faithful, so that `assert verify(...)` means what it says."""

    def __str__(self) -> str:
        return wording.as_text(self)

    __repr__ = __str__  # what a failed `assert verify(...)` shows

    def to_html(self) -> str:
        """One page that needs no other file."""
        from detc.compiler.verification.reporting.page import render

        text = {"headline": wording.headline(self), "remarks": list(wording.remarks(self))}
        worst = wording.largest_shown(self)
        return render(self.exhibits, worst, self.tolerances, report=self, **text)

    def _repr_html_(self) -> str:
        """For a notebook. The frame keeps the page's styles to itself."""
        size = 'style="width: 100%; height: 32em; border: 0"'
        return f'<iframe sandbox {size} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def to_dict(self) -> dict[str, Any]:
        """Users' programs read these keys."""
        return {
            "verdict": self.verdict,
            "checks": {each.check.value: each.status.value for each in self.decision.results},
            "reasons": self.reasons,
            "doubts": self.doubts,
            "notes": self.notes,
            "would_pass": self.would_pass,
            "model": self.model,
            "reference": self.reference,
            "backend": self.backend,
            "simulated": self.simulated,
            "precision": self.precision,
            "tolerances": asdict(self.tolerances),
            "mismatch_tolerance": self.mismatch_tolerance,
            "pictures": self.pictures,
            "skipped": self.skipped,
            "detections": self.detections,
            "matched": self.matched,
            "mismatches": self.mismatches,
            "ties": self.ties,
            "worst": asdict(self.worst),
            "worst_match": asdict(self.worst_match),
            "confident": _record(self.confident),
            "changes": _record(self.changes),
            "limits_hit": self.limits_hit,
            "bounds": _records(self.bounds),
            "stages": _records(self.stages),
            "failures": list(map(asdict, self.failures)),
            "divergence": _record(self.divergence),
            "ap": _records(self.ap),
            "ap_by_class": _records(self.ap_by_class),
            "coco_ap": _records(self.coco_ap),
            "baseline": self.baseline,
            "fitting": _record(self.fitting),
            "padding": _record(self.padding),
            "description_checked": self.description_checked,
            "parts_not_checked": self.parts_not_checked,
            "behaviour": _record(self.behaviour),
            "saved": _record(self.saved),
            "own_code": _record(self.own_code),
        }


def _record(record: Any) -> dict[str, Any] | None:
    return None if record is None else asdict(record)


def _records(by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {name: asdict(record) for name, record in by_name.items()}
