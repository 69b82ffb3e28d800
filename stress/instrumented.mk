# The Makefile's targets that need a build of their own. They are written for GCC on Linux.

.PHONY: prepare-sanitize sanitize sanitize-core sanitize-extension sanitize-objects coverage
.PRECIOUS: $(VENV)/.freetree-%

sanitize: sanitize-core sanitize-extension

prepare-sanitize: build/core-thread build/core-address $(VENV)/.freetree-sanitized $(VENV)/starve.so $(VENV)/.group-test

# The free-threaded allocator hides errors in objects from AddressSanitizer, so a GIL build gets a turn too.
sanitize-objects:
	python=$$(sh .ci/find-python 3.15) && PYTHONMALLOC=malloc $(MAKE) sanitize-extension PYTHON="$$python"

sanitize-core: build/core-thread build/core-address
	build/core-thread
	build/core-address

# Python leaves much allocated at exit, so leaks are for stress.allocations and the scenarios to find.
# AddressSanitizer takes greenlet's copying of the stack for an overflow. GCC 12's does not release its
# allocator's locks in the child of a fork, which then hangs now and then.
sanitize-extension: RUN = PYTHONPATH=$(CURDIR)/$(VENV)/sanitized LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=16 UBSAN_OPTIONS=print_stacktrace=1
sanitize-extension: $(VENV)/.freetree-sanitized $(VENV)/starve.so $(VENV)/.group-test
	$(RUN) $(BIN)/python -m stress.allocations $(VENV)/starve.so
	$(RUN) $(BIN)/python -m stress soak --seconds 10 --allow-gil
	$(RUN) $(PYTEST) --capture=sys --ignore-glob='*/test_greenlets.py' -k 'not fork' $(or $(ARGS),-m native)

coverage: RUN = PYTHONPATH=$(CURDIR)/$(VENV)/covered COVERAGE_FILE=$(CURDIR)/$(VENV)/covered-build/.coverage
coverage: $(VENV)/.freetree-covered $(VENV)/starve.so $(VENV)/.group-coverage
	find $(VENV)/covered-build -name '*.gcda' -delete
	$(RUN) $(PYTEST) --cov=freetree --cov-report=term-missing:skip-covered $(ARGS)
	$(RUN) $(BIN)/python -m stress.allocations $(VENV)/starve.so >/dev/null
	$(BIN)/gcovr --filter csrc/ --gcov-ignore-parse-errors suspicious_hits.warn $(VENV)/covered-build

CFLAGS_thread := -O1 -g -fsanitize=thread
CFLAGS_address := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
CFLAGS_sanitized := $(CFLAGS_address)
CFLAGS_covered := -O0 --coverage -fprofile-update=atomic
# These let starve.c reach the core's allocations, and fail a list of any size (see ft_list_new).
# Frees must go the same way, or tracemalloc would see only the allocations.
STARVABLE := -Dmalloc\(n\)=PyMem_RawMalloc\(n\) -Dcalloc=PyMem_RawCalloc -Dfree\(p\)=PyMem_RawFree\(p\) -DFT_LARGE_LIST=1

build/core-%: $(wildcard csrc/core/* csrc/kernel/* stress/core/*) stress/instrumented.mk
	mkdir -p build
	$(CC) -std=gnu11 -Wall -Wextra -Werror $(CFLAGS_$*) -pthread -Icsrc $(filter %.c,$^) -o $@ \
	    -lm -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc

$(VENV)/starve.so: stress/starve.c $(VENV)/.pip
	$(CC) -std=gnu11 -Wall -Wextra -Werror -O1 -shared -fPIC $< -o $@ \
	    -I"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"

# Each build goes in a folder of its own, which PYTHONPATH puts ahead of the ordinary one.
$(VENV)/.freetree-%: $(SOURCES) stress/instrumented.mk $(VENV)/.group-build
	rm -rf $(VENV)/$* $(VENV)/$*-build
	CFLAGS='$(CFLAGS_$*) $(STARVABLE)' $(PIP) --compile --no-build-isolation --no-deps --target $(VENV)/$* \
	    -Cbuild-dir=$(VENV)/$*-build -Csetup-args=-Dbuildtype=plain -Csetup-args=-Db_lto=false \
	    -Csetup-args=-Db_ndebug=false .
	touch $@
