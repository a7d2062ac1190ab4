"""Results as Markdown tables."""


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(figure, cells))} |", flush=True)


def figure(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else value


def against(peer, ours):
    """The peer's figure, and how many times ours it is."""
    return f"{figure(peer)} ({peer / ours:.1f}×)"
