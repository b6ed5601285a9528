import io

from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from agent.documents import Processors
from tests.agent.documents.samples import colour_of, png, saved

BOX = (0, 0, 2_000_000, 2_000_000)


def deck():
    slides = (made := Presentation()).slides
    last, first = (slides.add_slide(made.slide_layouts[5]) for _ in range(2))
    slides.element.insert(0, slides.element[1])
    first.shapes.title.text = "Plan"
    first.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Grouped"
    cells = first.shapes.add_table(2, 2, *BOX).table.iter_cells()
    for cell, text in zip(cells, ["Item", "Cost", "Tea", "5"], strict=True):
        cell.text = text
    first.notes_slide.notes_text_frame.text = "Smile"
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("Share", [0.25, 0.75])
    chart = last.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *BOX, data).chart
    chart.chart_title.text_frame.text = "Sales"
    last.shapes.add_picture(io.BytesIO(png()), 0, 0)
    last.element.set("show", "0")
    return saved(made)


async def test_slides_are_read_in_their_order_with_all_that_is_on_them():
    content = await Processors().read(deck(), name="a.pptx")

    assert content.text == (
        "[slide 1]\nPlan\nGrouped\nItem\tCost\nTea\t5\n[speaker's notes]\nSmile\n\n"
        "[slide 2, hidden]\n[bar chart: Sales]\n\tNorth\tSouth\nShare\t25%\t75%\n"
        "[picture 1: image.png]"
    )
    assert list(map(colour_of, content.pictures)) == ["red"]
