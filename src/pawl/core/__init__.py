"""What every other package shares: messages, events, budgets, statuses, errors and redaction."""
