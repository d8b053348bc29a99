# With pipeline parallelism the loss exists only on the last stage.
description: The last rank speaks for the job
extends: rank0
lead: last
