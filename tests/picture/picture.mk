.PHONY: picture

picture: $(BUILD)/gatehouse
	GATEHOUSE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/system/support \
		/usr/bin/python3 -B tests/picture/picture.py share/doc/dashboard.svg
