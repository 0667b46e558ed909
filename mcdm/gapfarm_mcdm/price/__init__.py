"""The price rule, which makes the recommendation: budgets first, then error against cost."""
