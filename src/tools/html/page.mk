# The compiler does not list what .incbin reads.
$(BUILD)/obj/src/tools/html/page.o: $(wildcard src/tools/html/*.html src/tools/html/*.css src/tools/html/*.js)
