package record

// recordTimes is what a header contributes to the times of its records.
type recordTimes struct {
	base          int64
	logAppendTime bool
}

func (b Batch) times() recordTimes {
	if b.LogAppendTime() {
		return recordTimes{base: b.MaxTimestamp(), logAppendTime: true}
	}
	return recordTimes{base: b.baseTimestamp()}
}

func (t recordTimes) of(r *fields) int64 {
	if t.logAppendTime {
		return t.base
	}
	return t.base + r.timestampDelta
}

// setMaxTimestamp needs the whole batch, but reads it again only if the header changes.
func (b Batch) setMaxTimestamp(timestamp int64, logAppendTime bool) {
	if b.MaxTimestamp() == timestamp && b.LogAppendTime() == logAppendTime {
		return
	}
	b[attributesAt] = 0 // like Kafka, keep no reserved bits in a rewritten header
	b[flagsAt] &^= logAppendTimeFlag | reservedFlag
	if logAppendTime {
		b[flagsAt] |= logAppendTimeFlag
	}
	b.putInt64(maxTimestampAt, timestamp)
	b.updateCRC()
}
