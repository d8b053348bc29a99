"""Works out how a run ended.

    records ─scan─▶ Evidence ─attempts─▶ Attempt ─recorded | inferred─▶ RankEnding ─root_cause─▶ Diagnosis

A run folder records how each rank ended, and a console only lets one infer it. Both become a `RankEnding`,
and the rules reason from that type alone. `diagnose.py` calls the stages in order, and is the place to start.
Only the scan changes anything. The report puts the result into words.
"""
