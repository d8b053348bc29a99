description: Like rank0, with a JSON console and one file for each rank under ./distlogs

console: {format: json}
file: {dir: ./distlogs, level: INFO}
prints: log  # off the lead, prints reach the files and not the console

rules:
  - {ranks: lead, role: [main, child], prints: show}  # not its DataLoader workers
