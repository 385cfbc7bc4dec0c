; Store one column of a table of words as eight planes of bytes, the lowest first. chunks.py says why.
; `mask` is -1 to store each word less the one before it, and 0 to store the words. There is at least one row.
define void @split(ptr %column, i64 %columns, i64 %rows, i64 %mask, ptr %planes) {
start:
  br label %plane
plane:
  %byte = phi i64 [ 0, %start ], [ %next_byte, %end_of_plane ]
  %shift = mul i64 %byte, 8
  %offset = mul i64 %byte, %rows
  %bytes = getelementptr i8, ptr %planes, i64 %offset
  br label %word
word:
  %row = phi i64 [ 0, %plane ], [ %next_row, %word ]
  %before = phi i64 [ 0, %plane ], [ %kept, %word ]
  %index = mul i64 %row, %columns
  %from = getelementptr i64, ptr %column, i64 %index
  %value = load i64, ptr %from
  %kept = and i64 %value, %mask
  %difference = sub i64 %value, %before
  %shifted = lshr i64 %difference, %shift
  %part = trunc i64 %shifted to i8
  %to = getelementptr i8, ptr %bytes, i64 %row
  store i8 %part, ptr %to
  %next_row = add i64 %row, 1
  %has_rows = icmp slt i64 %next_row, %rows
  br i1 %has_rows, label %word, label %end_of_plane
end_of_plane:
  %next_byte = add i64 %byte, 1
  %has_bytes = icmp slt i64 %next_byte, 8
  br i1 %has_bytes, label %plane, label %end
end:
  ret void
}
