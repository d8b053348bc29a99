description: INFO from the lead rank, warnings and errors from everyone
extends: null

lead: 0               # the ranks that speak for the job
other_ranks: WARNING  # the rest show nothing below this
workers: WARNING      # nor do DataLoader workers and other child processes

level: INFO
prints: show          # a print may be the program's result
progress: hide
collapse: 60          # seconds
console: {format: auto, stream: stderr}

# Below this, the profile switches on nothing that an installed package has left off. Some log keys at INFO.
libraries: WARNING

# Held to WARNING even where the program has them on. Name one under `loggers` to hear more from it.
noisy: [aiobotocore, asyncio, azure, boto3, botocore, charset_normalizer, filelock, fsspec, git,
        google.auth, h5py, httpcore, httpcore2, httpx, httpx2, matplotlib,
        multiprocess, multiprocessing, numba, numexpr, PIL, s3fs, s3transfer, torch, urllib3]

# A printed line with one of these is a WARNING, so it shows from every rank. A metric or a setting
# that is named like one, such as `error_rate=0.02` or `timeout: 30`, is not.
trouble: [error, errors, exception, failed, failure, fatal, warning, cannot, can't, could not, couldn't,
          unable to, not found, no such file, no space left, permission denied, out of memory, oom, nan, nans,
          non-finite, not finite, is inf, diverged, overflow, corrupt, corrupted, timed out, aborted, aborting,
          killed, crashed, segmentation fault]

env:
  NCCL_DEBUG: {default: WARN}  # unset, NCCL keeps even its warnings to itself

rules:
  - {ranks: lead, role: main, progress: show}
  - {ranks: others, env: {TORCH_LOGS: null}}
  # logging.getLogger("all_ranks") is for what every rank should say.
  - {loggers: {all_ranks: INFO}}
