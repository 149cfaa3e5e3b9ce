; Valid IR on which LLVM's back end raises a fatal error, which would end an ordinary host.

define i32 @run() {
  %value = call i64 @llvm.read_register.i64(metadata !0)
  %low = trunc i64 %value to i32
  ret i32 %low
}

declare i64 @llvm.read_register.i64(metadata)

!0 = !{!"no_such_register"}
