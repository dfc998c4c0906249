"""The tamper-evident chain of what happened, and the removal of what need not be kept."""
