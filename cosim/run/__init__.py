"""Settings, planning and job execution."""
