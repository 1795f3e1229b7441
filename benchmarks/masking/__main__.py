"""Count what masking misses and what it masks wrongly: `python -m benchmarks.masking [SET]`. See docs/secrets.md."""

import sys

from sessionferry.redact import mask

from .forms import SAMPLES_PER_FORM, false_alarms, forms, misses

name = sys.argv[1] if len(sys.argv) > 1 else "held-out"
for title, kind, count in (("Missed", "secret", misses), ("False alarms", "innocent", false_alarms)):
    wrong = {form: count(form, mask) for form in forms(name, kind)}
    samples, failing = len(wrong) * SAMPLES_PER_FORM, {form: times for form, times in wrong.items() if times}
    total = sum(failing.values())
    print(f"{title}: {total} of {samples} samples ({total / samples:.1%}), in {len(failing)} of {len(wrong)} forms")
    for form, times in failing.items():
        print(f"  {times:>3}  {form}")
