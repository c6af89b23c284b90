"""What the reports of `compare` and `power` say and show."""
