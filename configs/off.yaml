# The kill switch: DISTLOG_PROFILE=off beats whatever the program passes to apply().
description: Changes nothing
extends: null
