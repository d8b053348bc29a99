"""What reads a job's logs afterwards. A rank never imports it."""
