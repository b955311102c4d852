"""`statevector` and `density`. Each writes a circuit as a program on one real vector (program.py), which one
scheduler (passes.py), one plan (plan.py) and one kernel (kernel.py) then run."""
