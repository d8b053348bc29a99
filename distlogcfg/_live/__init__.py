"""Under `live`, a monitor thread in each rank: it reports stalls, writes heartbeats, and answers `stacks` and
`set`."""
