"""The dynamic multinomial probit: its model, filter, smoother, forecast and learning."""
