# `make sample` writes the sample of the current format. Once a format is released, its sample
# never changes.

SAMPLER := $(BUILD)/tests/system/samples/make_sample

.PHONY: sample

$(SAMPLER): %: %.o $(ARCHIVE)
	@$(LINK) -Wl,--wrap=clock_wall_ms,--wrap=getuid -o $@ $^ $(LIBRARIES)

sample: $(SAMPLER) $(BUILD)/gatehouse
	@tests/system/samples/make_sample.sh $(abspath $^)

-include $(SAMPLER).d
