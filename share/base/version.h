/* version.h - the release number; the Makefile reads it from here. */
#pragma once

#define GATEHOUSE_VERSION "0.1.0"
