"""Which order to show: the aspect model, the personal blend and the other rankers."""
