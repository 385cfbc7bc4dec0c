; Take a signal without the GIL, so that a record can be closed while the main thread is in a long native call.
; native.py loads these routines, and tricore/cluster/termination.py sets the variables and uses them.

@process = global i64 0
@reading_end = global i64 0
@writing_end = global i64 0

declare i32 @getpid()
declare ptr @signal(i32, ptr)
declare i32 @raise(i32)
declare i64 @read(i32, ptr, i64)
declare i64 @write(i32, ptr, i64)
declare i32 @sleep(i32)
declare void @_exit(i32)

; The signal handler. It writes the signal's number to the pipe twice: once for each of the two threads that wait.
; A forked child has neither thread, so it takes the signal's default action.
define void @handle(i32 %number) {
  %bytes = alloca <2 x i8>
  %owner = load i32, ptr @process
  %caller = call i32 @getpid()
  %is_owner = icmp eq i32 %owner, %caller
  br i1 %is_owner, label %wake, label %child
wake:
  %byte = trunc i32 %number to i8
  %first = insertelement <2 x i8> undef, i8 %byte, i32 0
  %both = insertelement <2 x i8> %first, i8 %byte, i32 1
  store <2 x i8> %both, ptr %bytes
  %pipe = load i32, ptr @writing_end
  call i64 @write(i32 %pipe, ptr %bytes, i64 2)
  ret void
child:
  call ptr @signal(i32 %number, ptr null)
  call i32 @raise(i32 %number)
  ret void
}

; Wait for a signal, and then so many seconds more. If the process is still there, print the message and end it.
; It returns only if the pipe has been closed.
define void @enforce_deadline(i32 %seconds, ptr %message, i64 %length, i32 %status) {
  %byte = alloca i8
  %pipe = load i32, ptr @reading_end
  %count = call i64 @read(i32 %pipe, ptr %byte, i64 1)
  %has_signal = icmp eq i64 %count, 1
  br i1 %has_signal, label %end, label %return
end:
  call i32 @sleep(i32 %seconds)
  call i64 @write(i32 2, ptr %message, i64 %length)
  call void @_exit(i32 %status)
  unreachable
return:
  ret void
}
