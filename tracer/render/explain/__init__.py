"""Words the result of `trace explain`. Start at `report`."""
