"""Three studies that any machine can repeat. `scripts/studies` runs them, and docs/studies.md describes them."""
