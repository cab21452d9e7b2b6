<?xml version="1.0"?>
<!-- A legacy net, with blobs and a loop. -->
<net name="loop" version="7">
<layers>
<layer id="0" name="x" type="Input" precision="FP32"><output><port id="0" names="x,a\,b"><dim>1..4</dim><dim>?</dim></port></output></layer>
<layer id="1" name="scale" type="ScaleShift"><data broadcast="true" axes="1,2.5"/><input><port id="0"/></input><output><port id="1"/></output>
  <blobs><weights offset="0" size="4"/></blobs></layer>
<layer id="2" name="steps" type="TensorIterator"><input><port id="0"/><port id="1"/></input><output><port id="2"/></output>
  <port_map>
    <input external_port_id="0" internal_layer_id="0" internal_port_id="0" axis="1" stride="1"/>
    <input external_port_id="1" internal_layer_id="0" internal_port_id="1"/>
    <output external_port_id="2" internal_layer_id="0" internal_port_id="2" purpose="result"/>
  </port_map>
  <back_edges><edge from-layer="0" from-port="2" to-layer="0" to-port="1"/></back_edges>
  <body><layers><layer id="0" name="sum" type="Eltwise"><data operation="sum"/>
    <input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer></layers><edges/></body>
</layer>
</layers>
<edges>
<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
<edge from-layer="0" from-port="0" to-layer="2" to-port="1"/>
</edges>
</net>
