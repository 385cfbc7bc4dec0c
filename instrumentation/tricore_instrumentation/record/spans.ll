; Enter and leave spans. These are methods of Python objects, and use only CPython's stable ABI.
; They hold the GIL throughout, so neither another thread nor a signal handler sees half of their work.
; native.py loads them, and sites.py makes what they work on.

; Site.cells: nanoseconds, count, the code for entering, the Site, and its regions' cells by name.
%Cells = type { i64, i64, i64, ptr, ptr }
; A Thread's fields: its Site, and two bytearrays of pairs: its stack, and its track's spans.
%Thread = type { ptr, ptr, ptr }
; On the stack, a site's cells and when it was entered. Among the spans, a code and a time.
%Pair = type { i64, i64 }

@per_thread = global ptr null
@timeline = global ptr null
@clock = global ptr null
@none = global ptr null
@is_on = global ptr null
@misuse = global ptr null
@full = global ptr null
@floor = global ptr null
@name_address = global ptr null
@name_thread = global ptr null
@name_key = global ptr null
@name_find = global ptr null
@name_flush = global ptr null
@last_id = private global i64 -1
@last_thread = private global ptr null
@last_fields = private global ptr null
@unopened = private constant [38 x i8] c"This thread is in no region to leave.\00"

declare ptr @PyThreadState_Get()
declare i64 @PyThreadState_GetID(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare ptr @PyObject_CallMethodObjArgs(ptr, ptr, ...)
declare ptr @PyDict_GetItemWithError(ptr, ptr)
declare i64 @PyLong_AsSsize_t(ptr)
declare i64 @PyByteArray_Size(ptr)
declare ptr @PyByteArray_AsString(ptr)
declare i32 @PyByteArray_Resize(ptr, i64)
declare void @PyErr_SetString(ptr, ptr)
declare ptr @Py_NewRef(ptr)
declare void @Py_DecRef(ptr)

; The value of a new reference to an int, which is released. Null, after an error, gives 0.
define private i64 @taken(ptr %int) {
  %failed = icmp eq ptr %int, null
  br i1 %failed, label %error, label %read
read:
  %value = call i64 @PyLong_AsSsize_t(ptr %int)
  call void @Py_DecRef(ptr %int)
  ret i64 %value
error:
  ret i64 0
}

; `per_thread.thread`. Looking it up is slow, so the last one is kept, with the number of its thread state.
define private ptr @this_thread() {
  %state = call ptr @PyThreadState_Get()
  %id = call i64 @PyThreadState_GetID(ptr %state)
  %last_id = load i64, ptr @last_id
  %is_same = icmp eq i64 %id, %last_id
  br i1 %is_same, label %same, label %other
same:
  %fields = load ptr, ptr @last_fields
  ret ptr %fields
other:
  %per_thread = load ptr, ptr @per_thread
  %name_thread = load ptr, ptr @name_thread
  %thread = call ptr @PyObject_GetAttr(ptr %per_thread, ptr %name_thread)
  %failed = icmp eq ptr %thread, null
  br i1 %failed, label %error, label %keep
keep:
  %address = call i64 @address_of(ptr %thread)
  %earlier = load ptr, ptr @last_thread
  store i64 %id, ptr @last_id
  store i64 %address, ptr @last_fields
  store ptr %thread, ptr @last_thread
  call void @Py_DecRef(ptr %earlier)
  %its_fields = inttoptr i64 %address to ptr
  ret ptr %its_fields
error:
  ret ptr null
}

define private i64 @address_of(ptr %object) {
  %name = load ptr, ptr @name_address
  %int = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  %address = call i64 @taken(ptr %int)
  ret i64 %address
}

define private i64 @now() {
  %clock = load ptr, ptr @clock
  %int = call ptr @PyObject_CallNoArgs(ptr %clock)
  %now = call i64 @taken(ptr %int)
  ret i64 %now
}

define private ptr @stack(ptr %thread) {
  %field = getelementptr %Thread, ptr %thread, i64 0, i32 1
  %stack = load ptr, ptr %field
  ret ptr %stack
}

define private ptr @last(ptr %pairs) {
  %data = call ptr @PyByteArray_AsString(ptr %pairs)
  %size = call i64 @PyByteArray_Size(ptr %pairs)
  %end = getelementptr i8, ptr %data, i64 %size
  %last = getelementptr %Pair, ptr %end, i64 -1
  ret ptr %last
}

; Gives the new size, or 0 after an error.
define private i64 @append(ptr %pairs, i64 %first, i64 %second) {
  %size = call i64 @PyByteArray_Size(ptr %pairs)
  %longer = add i64 %size, 16
  %status = call i32 @PyByteArray_Resize(ptr %pairs, i64 %longer)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %error, label %write
write:
  %data = call ptr @PyByteArray_AsString(ptr %pairs)
  %pair = getelementptr i8, ptr %data, i64 %size
  %its_second = getelementptr %Pair, ptr %pair, i64 0, i32 1
  store i64 %first, ptr %pair
  store i64 %second, ptr %its_second
  ret i64 %longer
error:
  ret i64 0
}

; The thread is now in the site with the cells `inside`, since it has entered or left that with the cells `crossed`.
define private ptr @moved(ptr %thread, ptr %inside, ptr %crossed, i64 %is_leaving, i64 %now) {
  %its_site = getelementptr %Cells, ptr %inside, i64 0, i32 3
  %site = load ptr, ptr %its_site
  store ptr %site, ptr %thread
  %flag = load ptr, ptr @is_on
  %byte = load i8, ptr %flag
  %is_on = icmp ne i8 %byte, 0
  br i1 %is_on, label %note, label %done
note:
  %its_spans = getelementptr %Thread, ptr %thread, i64 0, i32 2
  %spans = load ptr, ptr %its_spans
  %its_code = getelementptr %Cells, ptr %crossed, i64 0, i32 2
  %entering = load i64, ptr %its_code
  %code = add i64 %entering, %is_leaving
  %size = call i64 @append(ptr %spans, i64 %code, i64 %now)
  %failed = icmp eq i64 %size, 0
  br i1 %failed, label %error, label %noted
noted:
  ; Writing may raise, as on Ctrl-C. Raised on entering, that would leave the span open.
  %full = load i64, ptr @full
  %size_on_leaving = mul i64 %size, %is_leaving
  %is_full = icmp sgt i64 %size_on_leaving, %full
  br i1 %is_full, label %write, label %done
write:
  %timeline = load ptr, ptr @timeline
  %name_flush = load ptr, ptr @name_flush
  %flush = call ptr @PyDict_GetItemWithError(ptr %timeline, ptr %name_flush)
  %result = call ptr @PyObject_CallNoArgs(ptr %flush)
  call void @Py_DecRef(ptr %result)
  %raised = icmp eq ptr %result, null
  br i1 %raised, label %error, label %done
done:
  %none = load ptr, ptr @none
  %new = call ptr @Py_NewRef(ptr %none)
  ret ptr %new
error:
  ret ptr null
}

define private ptr @enter(ptr %thread, i64 %address) {
  %unknown = icmp eq i64 %address, 0
  br i1 %unknown, label %error, label %time
time:
  %now = call i64 @now()
  %stopped = icmp eq i64 %now, 0
  br i1 %stopped, label %error, label %push
push:
  %stack = call ptr @stack(ptr %thread)
  %size = call i64 @append(ptr %stack, i64 %address, i64 %now)
  %failed = icmp eq i64 %size, 0
  br i1 %failed, label %error, label %move
move:
  %cells = inttoptr i64 %address to ptr
  %none = call ptr @moved(ptr %thread, ptr %cells, ptr %cells, i64 0, i64 %now)
  ret ptr %none
error:
  ret ptr null
}

; Site.__enter__
define ptr @enter_site(ptr %site, ptr %arguments, i64 %count) {
  %thread = call ptr @this_thread()
  %failed = icmp eq ptr %thread, null
  br i1 %failed, label %error, label %go
go:
  %address = call i64 @address_of(ptr %site)
  %none = call ptr @enter(ptr %thread, i64 %address)
  ret ptr %none
error:
  ret ptr null
}

; Region.__enter__. The first time under each site, Region.find gives the address of the cells.
define ptr @enter_region(ptr %region, ptr %arguments, i64 %count) {
  %thread = call ptr @this_thread()
  %failed = icmp eq ptr %thread, null
  br i1 %failed, label %error, label %name
name:
  %name_key = load ptr, ptr @name_key
  %key = call ptr @PyObject_GetAttr(ptr %region, ptr %name_key)
  %nameless = icmp eq ptr %key, null
  br i1 %nameless, label %error, label %look
look:
  %stack = call ptr @stack(ptr %thread)
  %top = call ptr @last(ptr %stack)
  %parent = load ptr, ptr %top
  %its_regions = getelementptr %Cells, ptr %parent, i64 0, i32 4
  %regions = load ptr, ptr %its_regions
  %known = call ptr @PyDict_GetItemWithError(ptr %regions, ptr %key)
  call void @Py_DecRef(ptr %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %find, label %read
read:
  %again = call i64 @PyLong_AsSsize_t(ptr %known)
  br label %go
find:
  %name_find = load ptr, ptr @name_find
  %found = call ptr (ptr, ptr, ...) @PyObject_CallMethodObjArgs(ptr %region, ptr %name_find, ptr null)
  %first = call i64 @taken(ptr %found)
  br label %go
go:
  %address = phi i64 [ %again, %read ], [ %first, %find ]
  %none = call ptr @enter(ptr %thread, i64 %address)
  ret ptr %none
error:
  ret ptr null
}

; __exit__, which is the same for whatever was entered.
define ptr @leave(ptr %nothing, ptr %arguments, i64 %count) {
  %now = call i64 @now()
  %stopped = icmp eq i64 %now, 0
  br i1 %stopped, label %error, label %find
find:
  %thread = call ptr @this_thread()
  %failed = icmp eq ptr %thread, null
  br i1 %failed, label %error, label %check
check:
  %stack = call ptr @stack(ptr %thread)
  %size = call i64 @PyByteArray_Size(ptr %stack)
  %floor = load i64, ptr @floor
  %is_empty = icmp sle i64 %size, %floor
  br i1 %is_empty, label %refuse, label %pop
pop:
  %top = call ptr @last(ptr %stack)
  %cells = load ptr, ptr %top
  %its_start = getelementptr %Pair, ptr %top, i64 0, i32 1
  %start = load i64, ptr %its_start
  %below = getelementptr %Pair, ptr %top, i64 -1
  %outer = load ptr, ptr %below
  %shorter = sub i64 %size, 16
  %status = call i32 @PyByteArray_Resize(ptr %stack, i64 %shorter)
  %stuck = icmp ne i32 %status, 0
  br i1 %stuck, label %error, label %add
add:
  %length = sub i64 %now, %start
  %nanoseconds = load i64, ptr %cells
  %more_nanoseconds = add i64 %nanoseconds, %length
  store i64 %more_nanoseconds, ptr %cells
  %its_calls = getelementptr %Cells, ptr %cells, i64 0, i32 1
  %calls = load i64, ptr %its_calls
  %more_calls = add i64 %calls, 1
  store i64 %more_calls, ptr %its_calls
  %none = call ptr @moved(ptr %thread, ptr %outer, ptr %cells, i64 1, i64 %now)
  ret ptr %none
refuse:
  %misuse = load ptr, ptr @misuse
  call void @PyErr_SetString(ptr %misuse, ptr @unopened)
  br label %error
error:
  ret ptr null
}
