"""The sets of commands that options apply to, and the headings that `--help` lists them under."""

RUN = "eval probe attack compare calibrate tune"
SEND = f"{RUN} resume"
ASK = f"{RUN} ask serve"
ALONE = "eval probe attack calibrate tune ask serve"
WRAP = "eval probe attack compare ask serve"
LOG = "import drift"
REPORT = f"{SEND} report {LOG} label"
PROBE = "probe compare"

DATA, SAMPLE, MODEL, SENDING, OUTPUT = "Your data", "The sample", "The model", "Sending", "Output"
