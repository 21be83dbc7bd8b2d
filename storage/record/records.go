package record

import "iter"

// Record is what the broker needs of one. A nil key or value is a null.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
}

// Records yields those of a whole, intact batch. Their bytes are borrowed, and d is busy, until the loop ends.
// A batch that cannot be read, which none that passed Validate is, has none.
func (d *Decoder) Records(b Batch) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		defer d.scratch.release()
		data, err := d.records(b)
		if err != nil {
			return
		}
		var r fields
		for at := r.parse(data, 0); at != malformed && yield(r.record(b, data)); {
			at = r.parse(data, at)
		}
	}
}

// record returns the one that was last parsed from data, the uncompressed records of b.
func (r *fields) record(b Batch, data []byte) Record {
	return Record{
		Offset: b.BaseOffset() + r.offsetDelta, Timestamp: b.times().of(r),
		Key: nullable(data, r.keyAt, r.keyLength), Value: nullable(data, r.valueAt, r.valueLength),
	}
}

func nullable(data []byte, at int, length int64) []byte {
	if length < 0 {
		return nil
	}
	end := at + int(length)
	return data[at:end:end]
}
