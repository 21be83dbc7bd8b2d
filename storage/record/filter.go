package record

// Filter returns a whole, intact batch without the records that keep refuses: b itself if it refuses none, and else
// one that is valid until d's next call. The offsets that b spans and its producer stay, even if no record does.
func (d *Decoder) Filter(b Batch, levels Levels, keep func(Record) bool) Batch {
	defer d.scratch.release()
	data, err := d.records(b)
	if err != nil {
		return b
	}
	var r fields
	count, maxTimestamp := int32(0), int64(absent)
	// The records kept so far are d.kept and then data[run:at], so that a batch that stays whole is not copied.
	run, at := 0, 0
	d.kept = d.kept[:0]
	for next := r.parse(data, at); next != malformed; at, next = next, r.parse(data, next) {
		if record := r.record(b, data); keep(record) {
			count, maxTimestamp = count+1, max(maxTimestamp, record.Timestamp)
		} else {
			d.kept, run = append(d.kept, data[run:at]...), next
		}
	}
	if run == 0 {
		return b
	}
	codec := b.Codec()
	if d.kept = append(d.kept, data[run:at]...); count == 0 {
		codec = Uncompressed
	}
	filtered := d.encoder.encode(b, d.kept, codec, levels)
	filtered.putInt32(recordCountAt, count)
	filtered.putInt64(maxTimestampAt, maxTimestamp)
	filtered.updateCRC()
	return filtered
}
