"""The ways in over HTTP. Routes translate; `app.runs` decides."""
