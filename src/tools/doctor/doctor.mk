# The compiler does not list what .incbin reads.
$(BUILD)/obj/src/tools/doctor/probe.o: src/tools/doctor/try_python.py
