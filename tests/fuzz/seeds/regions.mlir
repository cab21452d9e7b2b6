// Both forms of an op, with regions, blocks, aliases, locations and each spelling of a constant.
#few = #stablehlo.bounds<9, ?>
!rows = tensor<?x3xf32, #few>
#loc1 = loc("net.py":3:7)
module @seed attributes {unit, "a b" = "\22\n", id = distinct[0]<unit>, map = affine_map<(d) -> (d)>, f = (i1) -> i1} {
  util.global private @bias = dense<[1.0, 0x7F800000]> : tensor<2xf32>
  func.func @main(%x: !rows {mhlo.layout = "default"} loc(#loc1), %n: tensor<i32>, %image: tensor<1x4x4x1xf32>,
      %q: tensor<2x!quant.uniform<u8<1:255>:f32:0, {2.0, 0.25:3}>>, %t: tuple<tensor<*xbf16>, !stablehlo.token>,
      %p: !stablehlo.future<tensor<2xf32>>) -> (tensor<i32> {jax.result_info = ""}) {
    %bits = stablehlo.constant dense<"0x05"> : tensor<3xi1>
    %nibbles = stablehlo.constant dense<"0x0F07"> : tensor<2xi4>
    %splat = stablehlo.constant dense<"0x0000803F00000040"> : tensor<2xcomplex<f32>>
    %halves = stablehlo.constant dense<"0xFEFF"> : tensor<3xi16>
    %pair = stablehlo.constant dense<[(1.0, -2.0)]> : tensor<1xcomplex<f32>>
    %least = stablehlo.constant dense<0xFF80> : tensor<2xbf16>
    %words = "tf.Const"() {value = dense<["a>", "b"]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
    %kernel = stablehlo.constant dense_resource<blob> : tensor<1x1x1x2xf32>
    %gone = stablehlo.constant dense_resource<__elided__> : tensor<2xf32>
    %bias = util.global.load @bias : tensor<2xf32>
    %zero = arith.constant 0 : index
    %conv = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {stride = [2, 2], pad = [[0, 0], [0, 0]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64,
      precision_config = [#stablehlo<precision DEFAULT>]} : (tensor<1x4x4x1xf32>, tensor<1x1x1x2xf32>) -> tensor<1x2x2x2xf32> loc(#loc2)
    %cut = stablehlo.slice %bias [0:2:2] : (tensor<2xf32>) -> tensor<1xf32> loc("cut"("net.py":4:1))
    %some = tensor.extract_slice %bias[%zero] [1] [1] : tensor<2xf32> to tensor<1xf32>
    %turned = "stablehlo.transpose"(%x) <{permutation = array<i64: 1, 0>}> {old = dense<[[1, 0]]> : tensor<1x2xi64>,
      numbers = #stablehlo.dot<lhs_contracting_dimensions = [1]>, alpha = 1.5e0 : f32} : (!rows) -> tensor<3x?xf32>
    %loop:2 = stablehlo.while(%i = %n, %sum = %bias) : tensor<i32>, tensor<2xf32>
     cond {
      %more = stablehlo.compare LT, %i, %n, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      stablehlo.return %i, %sum : tensor<i32>, tensor<2xf32>
    }
    %most = "stablehlo.reduce"(%loop#0, %n) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      "stablehlo.return"(%a) : (tensor<i32>) -> ()
    }) {dimensions = array<i64>} : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %picked = call @blocks(%most) : (tensor<i32>) -> tensor<i32>
    return %picked : tensor<i32>
  }
  func.func private @blocks(%a: tensor<i32>) -> tensor<i32> {
    %yes = arith.constant true
    cf.cond_br %yes, ^left(%a : tensor<i32>), ^right
  ^left(%b: tensor<i32>):
    return %b : tensor<i32>
  ^right:
    "cf.br"(%a)[^left] : (tensor<i32>) -> ()
  }
}
#loc2 = loc(fused["Conv2D:", "conv"(#loc1)])
{-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}
