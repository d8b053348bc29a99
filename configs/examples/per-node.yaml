# For what differs by machine: local disks, caches, network interfaces.
description: One rank on each node speaks
extends: rank0
lead: local:0
