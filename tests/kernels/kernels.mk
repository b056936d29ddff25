# `make test-kernels` runs the system tests in virtual machines with Debian 12's own kernels, as an
# ordinary user. It needs root, to make their disks. KERNEL_TESTS are arguments for
# tests/system/run, CPUS is each machine's number of processors, and ACCEL=kvm is far quicker where
# it works.

GUESTS := $(BUILD)/guests
KERNEL_GOALS := test-kernels-6.1 test-kernels-6.12 test-kernels-arm64
KERNEL_TESTS ?=
export CPUS ?= $(JOBS)
ARM64_TESTS := $(patsubst %,test_%.py,differential traps containment containment_agent agent_role \
	doctor run network system_root answering steps undo signals)
GUEST_TESTS := GATEHOUSE_TEST_TIMEOUT=600 tests/system/run
GUEST_OPTIONS := -p support.failures_at_once $(if $(filter 1,$(CPUS)),,-n $(CPUS))
TRIPLE_amd64 := x86_64-linux-gnu
TRIPLE_arm64 := aarch64-linux-gnu

.PHONY: test-kernels $(KERNEL_GOALS)

test-kernels: | $(AFTER_DEPS)
	@status=0; for goal in $(KERNEL_GOALS); do $(MAKE) $$goal || status=1; done; exit $$status

$(GUESTS)/%/root.img: tests/kernels/make-root | $(AFTER_DEPS)
	tests/kernels/make-root $* $(abspath $(@D))

$(GUESTS)/%/built: $(GUESTS)/%/root.img FORCE
	@$(MAKE) BUILD=$(@D)/build CC='$(TRIPLE_$*)-gcc --sysroot=$(abspath $(@D))/tree' all probes

test-kernels-6.1 test-kernels-6.12: test-kernels-%: $(GUESTS)/amd64/built
	@tests/kernels/boot $(<D) $* $(<D)/build "$(GUEST_TESTS) $(KERNEL_TESTS) $(GUEST_OPTIONS)" \
		'tests/kernels/logout before' 'tests/kernels/logout after' \
		kernel.yama.ptrace_scope=2 tests/kernels/yama kernel.yama.ptrace_scope=3 tests/kernels/yama

test-kernels-arm64: $(GUESTS)/arm64/built
	@tests/kernels/boot $(<D) 6.1 $(<D)/build \
		"$(GUEST_TESTS) $(or $(KERNEL_TESTS),$(ARM64_TESTS)) $(GUEST_OPTIONS)"
