"""Scores as a few lines for a terminal."""

from data_cache.common.names import printable
from hallucinator.scoring.results import Finding, Scores

_MOST_FINDINGS = 10


def as_text(scores: Scores) -> str:
    """The accuracy, each class with what it is most often taken for, and the first mistakes and suspects."""
    low, high = scores["interval"]
    lines = [
        f"Accuracy: {scores['accuracy']:.1f}% of {scores['photos']:,} photos (95% interval: {low:.1f} to {high:.1f}). "
        f"Mean over classes: {scores['balanced_accuracy']:.1f}%.",
        *scores["notes"],
        *([scores["curve"]["verdict"]] if "curve" in scores else []),
        "",
        *_table(scores),
        *_findings("Worst mistakes", scores["mistakes"]),
        *_findings("Labels that are probably wrong", scores["suspect_labels"]),
    ]
    return "\n".join(map(printable, lines))


def _table(scores: Scores) -> list[str]:
    labels = scores["confusion"]["labels"]
    width = max(map(len, ["Class", *labels]))
    lines = [f"{'Class':{width}}  Photos  Recall  Precision  Most often taken for"]
    for number, (each, counts) in enumerate(zip(scores["classes"], scores["confusion"]["counts"], strict=True)):
        recall, precision = ("-" if share is None else f"{share:.0f}%" for share in (each["recall"], each["precision"]))
        count, other = max((count * (column != number), labels[column]) for column, count in enumerate(counts))
        taken_for = f"  {other} ({count})" if count else ""
        lines.append(f"{each['label']:{width}}  {each['photos']:6}  {recall:>6}  {precision:>9}{taken_for}")
    return lines


def _findings(title: str, findings: list[Finding]) -> list[str]:
    shown = findings[:_MOST_FINDINGS]
    lines = (f"  {each['path']}: filed as {each['label']}, looks like {each['predicted']}" for each in shown)
    return ["", f"{title} ({len(shown)} of {len(findings):,}):", *lines] if findings else []
