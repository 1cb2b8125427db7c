"""Drawing an evaluation's precision against its recall."""

from pathlib import Path

from matplotlib.figure import Figure

from handrail.guards.evaluation import Evaluation


def save_plot(evaluation: Evaluation, path: Path) -> None:
    """One curve for each judge rule, and a dot for the policy as it stands. The suffix picks the format."""
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for rule in evaluation.judge_rules:
        # Precision is undefined until something fires.
        tallies = [tally for _, tally in evaluation.curve(rule) if tally.caught + tally.false_alarms]
        recalls, precisions = [tally.recall for tally in tallies], [tally.precision for tally in tallies]
        axes.plot(recalls, precisions, marker=".", label=f"thresholds of {rule}")
    now = evaluation.tally
    axes.plot(now.recall, now.precision, "ko", label=f"the policy as it is (F1 {now.f1:.2f})")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
    for label in axes.legend(loc="lower left").get_texts():
        label.set_parse_math(False)
    figure.savefig(path, dpi=150)
