"""Other tools' files, in and out.

The entry points are `logs.read_logs`, `lm_eval.read_eval_results` and `export.export_series`.
The values they exchange are in `model`.
"""
