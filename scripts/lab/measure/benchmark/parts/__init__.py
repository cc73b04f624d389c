# SPDX-License-Identifier: GPL-2.0-only
"""The parts of the benchmark, one a module.

The first line of a part's docstring is its help.  Its `run(session)` measures,
prints, and yields a Verdict for each target.  If the manual shows any of its
figures, `TABLES` names the functions that make those tables from a saved run, for
"dclab figures".
"""

from lab.measure.benchmark.parts import (
    ablations,
    batched_acks,
    credit,
    credit_cards,
    credit_harm,
    credit_instructions,
    credit_paths,
    credit_rates,
    credit_roll_out,
    credit_stalls,
    deep_buffers,
    grid,
    instructions,
    long_flows,
    long_paths,
    mixes,
    priority_instructions,
    random_links,
    short_messages,
    web_search,
)

PARTS = {
    "grid": grid,
    "ablations": ablations,
    "long": long_flows,
    "long-paths": long_paths,
    "batched-acks": batched_acks,
    "deep-buffers": deep_buffers,
    "random": random_links,
    "credit": credit,
    "credit-paths": credit_paths,
    "credit-harm": credit_harm,
    "credit-stalls": credit_stalls,
    "credit-rates": credit_rates,
    "credit-roll-out": credit_roll_out,
    "credit-cards": credit_cards,
    "mixes": mixes,
    "short-messages": short_messages,
    "web-search": web_search,
    "instructions": instructions,
    "credit-instructions": credit_instructions,
    "priority-instructions": priority_instructions,
}
